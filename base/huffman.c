#include "base/huffman.h"

#include "base/numbers.h"

#define MAX_BITS 15

/* Leaves come first among the nodes, by weight. Parents are made in order of weight too, so the
 * lightest node is at the front of either list. Returns the greatest length. */
static uint32_t find_lengths(struct huffman_code *codes, const int64_t *leaves, size_t symbols,
                             unsigned flattening)
{
    struct {
        int64_t weight;
        uint32_t parent, depth;
    } nodes[2 * HUFFMAN_MAX_SYMBOLS] = {0};
    size_t leaf = 0, inner = symbols, root = 2 * symbols - 2;
    for (size_t i = 0; i < symbols; i++)
        nodes[i].weight = (leaves[i] / HUFFMAN_MAX_SYMBOLS >> flattening) + 1;
    for (size_t made = symbols; made <= root; made++) {
        for (int children = 0; children < 2; children++) {
            bool takes_leaf =
                leaf < symbols && (inner == made || nodes[leaf].weight <= nodes[inner].weight);
            size_t child = takes_leaf ? leaf++ : inner++;
            nodes[child].parent = (uint32_t)made;
            nodes[made].weight += nodes[child].weight;
        }
    }
    for (size_t node = root; node--;)
        nodes[node].depth = nodes[nodes[node].parent].depth + 1;
    for (size_t i = 0; i < symbols; i++)
        codes[leaves[i] % HUFFMAN_MAX_SYMBOLS].length = nodes[i].depth;
    return nodes[0].depth;
}

void huffman_make(struct huffman_code *codes, const uint32_t *counts, size_t symbols)
{
    int64_t leaves[HUFFMAN_MAX_SYMBOLS];
    for (size_t i = 0; i < symbols; i++)
        leaves[i] = (int64_t)counts[i] * HUFFMAN_MAX_SYMBOLS + (int64_t)i;
    sort64(leaves, symbols);
    for (unsigned flattening = 0; find_lengths(codes, leaves, symbols, flattening) > MAX_BITS;)
        flattening++;

    uint32_t of_length[MAX_BITS + 1] = {0}, next[MAX_BITS + 1] = {0};
    for (size_t i = 0; i < symbols; i++)
        of_length[codes[i].length]++;
    for (size_t length = 1; length <= MAX_BITS; length++)
        next[length] = (next[length - 1] + of_length[length - 1]) * 2;
    for (struct huffman_code *code = codes; code < codes + symbols; code++) {
        uint32_t forward = next[code->length]++;
        code->bits = 0;
        for (uint32_t bit = 0; bit < code->length; bit++)
            code->bits = code->bits << 1 | (forward >> bit & 1);
    }
}
