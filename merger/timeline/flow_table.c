#include "merger/timeline/flow_table.h"

#include "base/numbers.h"

#define MAX_PAGES 50000
#define FIRST_HASHED (INT64_C(1) << 31)

int64_t flow_table_number(struct flow_table *table, struct text category, struct text id)
{
    int64_t number = id.length > 1 && id.bytes[0] == '0' ? UNKNOWN : text_to_int(id);
    const uint64_t key[] = {text_hash(category, 0), number >= 0,
                            number >= 0 ? (uint64_t)number / FLOW_PAGE : text_hash(id, 0)};
    if (table->firsts.count == 0 || memcmp(key, table->last_key, sizeof key) != 0) {
        struct text name = {(const char *)key, sizeof key};
        bool is_full = table->firsts.count == MAX_PAGES || table->used + FLOW_PAGE > FIRST_HASHED;
        memcpy(table->last_key, key, sizeof key);
        table->last_page =
            is_full ? names_find(&table->page_keys, name) : names_intern(&table->page_keys, name);
    }
    if (table->last_page == NO_SUCH_NAME)
        return FIRST_HASHED + (int64_t)(text_hash(id, key[0] + table->file) % table->spread);
    if (table->last_page == table->firsts.count) {
        VEC_PUSH(table->firsts, table->used);
        table->used += number >= 0 ? FLOW_PAGE : 1;
    }
    return table->firsts.items[table->last_page] + max64(number, 0) % FLOW_PAGE;
}

void flow_table_clear(struct flow_table *table)
{
    names_free(&table->page_keys);
    VEC_FREE(table->firsts);
    table->file++;
}
