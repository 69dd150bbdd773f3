#define WIDTH portable
#define TARGET
#define SPAN 8
#include "code_powers.h"

/* With vectors so narrow, or no instruction for a DOT, BLAS is the quicker. */
int add_code_products_portable(void)
{
    return false;
}
