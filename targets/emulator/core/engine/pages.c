#include "pages.h"

#ifdef _WIN32
#include <windows.h>

void *zero_pages(size_t size)
{
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void free_pages(void *pages, size_t size)
{
    (void)size;
    if (pages)
        VirtualFree(pages, 0, MEM_RELEASE);
}
#else
#include <sys/mman.h>

void *zero_pages(size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE; /* Most pages are never touched. */
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void free_pages(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}
#endif
