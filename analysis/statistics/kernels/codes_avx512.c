#ifdef __x86_64__
#define NAME sum_codes_avx512
#define TARGET TARGET_AVX512
#define SPAN 32
#include "codes_body.h"
#endif
