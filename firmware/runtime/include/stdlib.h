#pragma once
#include <stddef.h>

/* Ends the run with an error that names the caller. */
__attribute__((noreturn)) void abort(void);
