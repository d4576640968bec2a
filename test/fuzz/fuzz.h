/* What the fuzz targets share. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "../faults/node.h"

#include <stdlib.h>
#include <string.h>

/* Each target has these two. The first runs once, and gives its seeds to add_seed(). */
void set_up(void);
void try_input(const uint8_t *data, size_t size);

void add_seed(const void *data, size_t size);

/*
 * A genuine sample has random ids, ports and secrets, so an input says how to damage one: it is
 * XORed over the sample, and gives the length. The seed is all zeros.
 */
blob_t damage(const blob_t *sample, const uint8_t *data, size_t size);

/* The path of a file that holds the data until the next call. */
const char *as_file(const void *data, size_t size);

#endif
