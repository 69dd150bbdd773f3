#define NAME sum_codes_portable
#define TARGET
#define SPAN 8
#include "codes_body.h"
