/* Fuzzes the commands with profiler traces. */
#include "tests/fuzz/commands.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_command((struct text){(const char *)data, size}, ALL_COMMANDS, ".json", NULL);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

/* Random bytes rarely make an extreme number, or the same change to many. This mutator does both,
 * to consecutive values of one key. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    static const char *const keys[] = {
        "\"ts\":", "\"ts\":", "\"dur\":", "\"Seq\":", "#", "n\":", "s\":", "e\":"};
    static const char *const numbers[] = {"0",
                                          "1",
                                          "-1",
                                          "3e10",
                                          "31622000e6",
                                          "-31622000e6",
                                          "3999999999e6",
                                          "1048575",
                                          "9223372036854775807"};
    if (size == 0 || rand_r(&seed) % 3)
        return LLVMFuzzerMutate(data, size, room);
    const char *key = keys[rand_r(&seed) % COUNT_OF(keys)];
    const char *number = numbers[rand_r(&seed) % COUNT_OF(numbers)];
    bool prefixes = rand_r(&seed) % 2;
    size_t start = rand_r(&seed) % size;
    struct text rest = {(const char *)data + start, size - start};
    byte_vec changed = {0};
    for (int left = 1 << rand_r(&seed) % 8; left && text_has(rest, key); left--) {
        bytes_add(&changed, take_part(&rest, key));
        bytes_add(&changed, text_of(key));
        while (rest.length && rest.bytes[0] &&
               strchr(prefixes ? " " : " -.e0123456789", rest.bytes[0]))
            rest = text_after(rest, 1);
        bytes_add(&changed, text_of(prefixes ? "39999" : number));
    }
    bytes_add(&changed, rest);
    if (start + changed.count <= room) {
        memcpy(data + start, changed.items, changed.count);
        size = start + changed.count;
    }
    VEC_FREE(changed);
    return size;
}
