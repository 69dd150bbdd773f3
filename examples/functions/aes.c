/* AES-128 on one block, in place: with the S-box computed, and with it looked up. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t substitution(uint8_t byte);

static uint8_t table[256];

/* All ones if the lowest bit is set. The compiler must not see that it has only two values. */
static uint32_t mask_of(uint32_t bit)
{
    uint32_t mask = 0u - (bit & 1);
    __asm__("" : "+r"(mask));
    return mask;
}

static uint8_t twice(uint8_t a)
{
    return (uint8_t)(a << 1 ^ (0x1B & mask_of(a >> 7)));
}

static uint8_t multiply(uint8_t a, uint8_t b)
{
    uint8_t product = 0;
    for (int bit = 0; bit < 8; bit++, a = twice(a))
        product ^= a & mask_of(b >> bit);
    return product;
}

/* The inverse in GF(2^8), as the 254th power, then the affine map. */
static uint8_t computed(uint8_t byte)
{
    uint8_t inverse = 1;
    for (int i = 0; i < 7; i++) {
        byte = multiply(byte, byte);
        inverse = multiply(inverse, byte);
    }
    uint32_t spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
    return (uint8_t)(spread ^ spread >> 8 ^ 0x63);
}

static uint8_t looked_up(uint8_t byte)
{
    return table[byte];
}

static void next_round_key(uint8_t key[16], uint8_t constant, substitution *sbox)
{
    for (size_t i = 0; i < 4; i++)
        key[i] ^= sbox(key[12 + (i + 1) % 4]);
    key[0] ^= constant;
    for (size_t i = 4; i < 16; i++)
        key[i] ^= key[i - 4];
}

static void mix_column(uint8_t a[4])
{
    uint8_t first = a[0], all = a[0] ^ a[1] ^ a[2] ^ a[3];
    for (size_t i = 0; i < 4; i++)
        a[i] ^= all ^ twice(a[i] ^ (i < 3 ? a[i + 1] : first));
}

static void encrypt(uint8_t block[16], const uint8_t key[16], substitution *sbox)
{
    uint8_t round_key[16], state[16], constant = 1;
    memcpy(round_key, key, 16);
    for (size_t i = 0; i < 16; i++)
        block[i] ^= round_key[i];
    for (int round = 1; round <= 10; round++, constant = twice(constant)) {
        for (size_t i = 0; i < 16; i++)
            state[i] = sbox(block[5 * i % 16]); /* 5 i is the shift of the rows. */
        for (size_t i = 0; i < 16 && round < 10; i += 4)
            mix_column(state + i);
        next_round_key(round_key, constant, sbox);
        for (size_t i = 0; i < 16; i++)
            block[i] = state[i] ^ round_key[i];
    }
}

void aes_make_table(void)
{
    for (size_t i = 0; i < 256; i++)
        table[i] = computed((uint8_t)i);
}

void aes_encrypt(uint8_t block[16], const uint8_t key[16])
{
    encrypt(block, key, computed);
}

void aes_encrypt_with_table(uint8_t block[16], const uint8_t key[16])
{
    encrypt(block, key, looked_up);
}
