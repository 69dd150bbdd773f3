#ifdef __x86_64__
#define NAME sum_codes_avx2
#define TARGET TARGET_AVX2
#define SPAN 16
#include "codes_body.h"
#endif
