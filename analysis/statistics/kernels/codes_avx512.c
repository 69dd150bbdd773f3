#ifdef __x86_64__
#define WIDTH avx512
#define TARGET TARGET_AVX512
#define SPAN 32
#include "code_powers.h"
#include "code_products.h"
#endif
