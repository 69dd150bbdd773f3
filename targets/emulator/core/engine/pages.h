/* Memory straight from the system: zeros that are aligned to a page, and take no room until they
 * are touched. */
#pragma once
#include <stddef.h>

/* NULL if there is no room. */
void *zero_pages(size_t size);
void free_pages(void *pages, size_t size);
