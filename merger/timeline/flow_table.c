#include "merger/timeline/flow_table.h"

#include "base/numbers.h"

int64_t flow_table_number(struct flow_table *table, struct text category, struct text id)
{
    int64_t number = id.length > 1 && id.bytes[0] == '0' ? UNKNOWN : text_to_int(id);
    const uint64_t key[] = {text_hash(category, 0), number >= 0,
                            number >= 0 ? (uint64_t)number / FLOW_PAGE : text_hash(id, 0)};
    if (table->pages.count == 0 || memcmp(key, table->last_key, sizeof key) != 0) {
        memcpy(table->last_key, key, sizeof key);
        table->last_page =
            names_intern(&table->page_keys, (struct text){(const char *)key, sizeof key});
    }
    if (table->last_page == table->pages.count) {
        VEC_RESERVE(table->pages, table->pages.count + 1);
        memset(table->pages.items[table->pages.count++], 0, sizeof *table->pages.items);
    }
    uint32_t *entry = &table->pages.items[table->last_page][max64(number, 0) % FLOW_PAGE];
    if (*entry == 0)
        *entry = (uint32_t)++table->count;
    return table->earlier + *entry - 1;
}

void flow_table_end_file(struct flow_table *table)
{
    names_free(&table->page_keys);
    free(table->pages.items);
    *table = (struct flow_table){.earlier = table->earlier + table->count};
}
