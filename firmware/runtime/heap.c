/* A first-fit heap of HEAP_BYTES. It takes no RAM in firmware that never allocates. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WEAK __attribute__((weak))

/* Sizes count in headers, which keeps every block aligned to 8 bytes. */
typedef struct {
    size_t size, used;
} header;

enum { UNITS = HEAP_BYTES / sizeof(header) };
static _Alignas(8) header heap[UNITS];

/* Returning NULL would send the library down its error path, and that would be judged instead. */
__attribute__((noinline, noreturn)) void leaklab_heap_is_full(void)
{
    __builtin_trap();
}

WEAK void *malloc(size_t bytes)
{
    size_t wanted = bytes / sizeof(header) + (bytes % sizeof(header) != 0) + 1;
    if (heap[0].size == 0)
        heap[0].size = UNITS;
    for (header *block = heap; block < heap + UNITS; block += block->size) {
        if (block->used)
            continue;
        while (block + block->size < heap + UNITS && !block[block->size].used)
            block->size += block[block->size].size;
        if (block->size < wanted)
            continue;
        if (block->size > wanted)
            block[wanted] = (header){block->size - wanted, 0};
        *block = (header){wanted, 1};
        return block + 1;
    }
    leaklab_heap_is_full();
}

WEAK void free(void *pointer)
{
    if (pointer)
        ((header *)pointer)[-1].used = 0;
}

WEAK void *calloc(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return NULL;
    return memset(malloc(bytes), 0, bytes);
}

WEAK void *realloc(void *old, size_t bytes)
{
    void *moved = malloc(bytes);
    if (old) {
        size_t held = (((header *)old)[-1].size - 1) * sizeof(header);
        memcpy(moved, old, held < bytes ? held : bytes);
        free(old);
    }
    return moved;
}
