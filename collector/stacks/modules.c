#include "collector/stacks/modules.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MOST_SEGMENTS 32
#define MOST_DYNAMIC_ENTRIES 256
#define LONGEST_SYMBOL 64

bool modules_find(pid_t pid, const char *part, address_vec *starts)
{
    char path[64], *line = NULL;
    size_t capacity = 0;
    bool is_first = true, found = false;
    snprintf(path, sizeof path, "/proc/%d/maps", (int)pid);
    FILE *maps = fopen(path, "re");
    while (maps && getline(&line, &capacity, maps) > 0) {
        /* "start-end mode offset device inode path". A device's memory is shared, not private. */
        const char *name = strrchr(line, '/'), *mode = strchr(line, ' ');
        if (!name || !mode || strlen(mode) < sizeof " rwxp" || mode[strlen(" rwx")] != 'p' ||
            strtoull(mode + strlen(" rwxp"), NULL, 16) != 0)
            continue;
        bool matches = strstr(name, part);
        if (matches || is_first)
            VEC_PUSH(*starts, strtoull(line, NULL, 16));
        found |= matches;
        is_first = false;
    }
    if (maps)
        fclose(maps);
    free(line);
    return found;
}

struct exports {
    pid_t pid;
    uint64_t bias, symbols, strings, gnu_hash, hash;
};

static bool find_exports(struct exports *exports, uint64_t start)
{
    Elf64_Ehdr head;
    Elf64_Phdr segments[MOST_SEGMENTS];
    Elf64_Dyn entries[MOST_DYNAMIC_ENTRIES];
    uint64_t dynamic = 0;
    size_t size = 0;
    if (!remote_read(exports->pid, start, &head, sizeof head) ||
        memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 || head.e_ident[EI_CLASS] != ELFCLASS64 ||
        head.e_phnum > MOST_SEGMENTS ||
        !remote_read(exports->pid, start + head.e_phoff, segments, head.e_phnum * sizeof *segments))
        return false;
    for (const Elf64_Phdr *segment = segments; segment < segments + head.e_phnum; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_offset == 0)
            exports->bias = start - segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC) {
            dynamic = segment->p_vaddr;
            size = segment->p_memsz < sizeof entries ? segment->p_memsz : sizeof entries;
        }
    }
    if (!remote_read(exports->pid, exports->bias + dynamic, entries, size))
        return false;
    for (size_t i = 0; i < size / sizeof *entries && entries[i].d_tag != DT_NULL; i++) {
        /* glibc's loader relocates these in place, and musl's does not. */
        uint64_t address = entries[i].d_un.d_ptr;
        address += address < start ? exports->bias : 0;
        if (entries[i].d_tag == DT_SYMTAB)
            exports->symbols = address;
        else if (entries[i].d_tag == DT_STRTAB)
            exports->strings = address;
        else if (entries[i].d_tag == DT_GNU_HASH)
            exports->gnu_hash = address;
        else if (entries[i].d_tag == DT_HASH)
            exports->hash = address;
    }
    return exports->symbols && exports->strings;
}

static uint32_t word_at(const struct exports *exports, uint64_t table, uint64_t index)
{
    uint32_t word;
    return remote_read(exports->pid, table + index * sizeof word, &word, sizeof word) ? word : 0;
}

static uint64_t address_if_named(const struct exports *exports, uint32_t index, const char *name)
{
    Elf64_Sym symbol;
    char text[LONGEST_SYMBOL];
    size_t size = strlen(name) + 1;
    bool matches = size <= sizeof text &&
                   remote_read(exports->pid, exports->symbols + index * sizeof symbol, &symbol,
                               sizeof symbol) &&
                   symbol.st_shndx != SHN_UNDEF &&
                   remote_read(exports->pid, exports->strings + symbol.st_name, text, size) &&
                   memcmp(text, name, size) == 0;
    return matches ? exports->bias + symbol.st_value : 0;
}

/* The table: its count of buckets, its first symbol, the 64-bit words of its filter, a shift; then
 * the filter, the buckets, and a hash for each symbol, odd at the end of a chain. */
static uint64_t find_by_gnu_hash(const struct exports *exports, const char *name)
{
    uint32_t hash = 5381, head[4];
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    if (!remote_read(exports->pid, exports->gnu_hash, head, sizeof head) || !head[0])
        return 0;
    uint64_t buckets = exports->gnu_hash + sizeof head + head[2] * sizeof(uint64_t), address = 0;
    uint32_t index = word_at(exports, buckets, hash % head[0]);
    for (int left = LONGEST_CHAIN; index && left && !address; left--, index++) {
        address = address_if_named(exports, index, name);
        if (word_at(exports, buckets, (uint64_t)head[0] + index - head[1]) & 1)
            break;
    }
    return address;
}

/* The table: its counts of buckets and of symbols, the buckets, and each symbol's successor. */
static uint64_t find_by_hash(const struct exports *exports, const char *name)
{
    uint32_t hash = 0, buckets = word_at(exports, exports->hash, 0);
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t address = 0;
    uint32_t index = buckets ? word_at(exports, exports->hash, 2 + (uint64_t)(hash % buckets)) : 0;
    for (int left = LONGEST_CHAIN; index && left && !address; left--) {
        address = address_if_named(exports, index, name);
        index = word_at(exports, exports->hash, 2 + (uint64_t)buckets + index);
    }
    return address;
}

uint64_t modules_symbol(pid_t pid, const address_vec *starts, const char *name)
{
    uint64_t address = 0;
    for (size_t i = 0; i < starts->count && !address; i++) {
        struct exports exports = {.pid = pid};
        if (find_exports(&exports, starts->items[i]))
            address =
                exports.gnu_hash ? find_by_gnu_hash(&exports, name) : find_by_hash(&exports, name);
    }
    return address;
}
