/* Huffman codes as deflate defines them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HUFFMAN_MAX_SYMBOLS 288

struct huffman_code {
    uint32_t bits; /* the first one lowest */
    uint32_t length;
};

/* Gives each of two or more symbols a code of at most 15 bits, even if its count is 0. */
void huffman_make(struct huffman_code *codes, const uint32_t *counts, size_t symbols);
