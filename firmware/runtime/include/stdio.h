/* Declarations only, so that code which prints on unused paths compiles. */
#pragma once
#include <stddef.h>

typedef struct FILE FILE;
extern FILE *stdout, *stderr;

int printf(const char *format, ...);
int fprintf(FILE *file, const char *format, ...);
