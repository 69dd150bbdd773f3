#ifdef __x86_64__
#define WIDTH avx2
#define TARGET TARGET_AVX2
#define SPAN 16
#include "code_powers.h"
#include "code_products.h"
#endif
