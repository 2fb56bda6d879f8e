#include "cli/completion.h"

#include "base/text.h"

/* "  -o, --output FILE    write there", with any lines that continue it. */
struct entry {
    struct text head, meaning;
};

/* Takes the next entry from `*help`, and moves that past it. */
static bool next_entry(const char **help, struct entry *entry)
{
    const char *start = strstr(*help, "\n  ");
    if (!start)
        return false;
    start += strlen("\n  ");
    const char *end = strchrnul(start, '\n');
    const char *gap = memmem(start, (size_t)(end - start), "  ", 2);
    /* A synopsis or an example has no second column. */
    const char *meaning = gap && *start != ' ' ? gap + strspn(gap, " ") : end;
    while (!strncmp(end, "\n   ", 4))
        end = strchrnul(end + 1, '\n');
    *entry = (struct entry){{start, gap ? (size_t)(gap - start) : 0},
                            {meaning, (size_t)(end - meaning)}};
    *help = end;
    return true;
}

/* Takes the next word from `*text`. It is empty at the end. */
static struct text next_word(struct text *text, const char *separators)
{
    while (text->length && strchr(separators, text->bytes[0]))
        *text = text_after(*text, 1);
    struct text word = {text->bytes, 0};
    while (word.length < text->length && !strchr(separators, word.bytes[word.length]))
        word.length++;
    *text = text_after(*text, word.length);
    return word;
}

/* The first `kept` bytes of what was typed stay, as "--format=" does. */
static void offer(const char *typed, size_t kept, struct text word, struct text meaning)
{
    if (!text_starts(word, typed + kept))
        return;
    struct text line = next_word(&meaning, "\n");
    printf("%.*s%.*s%s%.*s\n", (int)kept, typed, (int)word.length, word.bytes,
           line.length ? "\t" : "", (int)line.length, line.bytes);
}

static void offer_help(const char *typed)
{
    offer(typed, 0, text_of("--help"), text_of("show the help"));
}

void completion_of_command(const char *help, const char *word)
{
    for (struct entry entry; next_entry(&help, &entry);)
        if (entry.head.length)
            offer(word, 0, entry.head, entry.meaning);
    offer_help(word);
    offer(word, 0, text_of("--version"), text_of("show the version"));
}

static void offer_options(const char *help, const char *typed)
{
    for (struct entry entry; next_entry(&help, &entry);)
        for (struct text word; (word = next_word(&entry.head, ", ")).length;)
            if (text_starts(word, "--"))
                offer(typed, 0, word, entry.meaning);
    offer_help(typed);
}

static bool names(struct text head, struct text option)
{
    for (struct text word; (word = next_word(&head, ", ")).length;)
        if (text_starts(word, "-") && text_equals(word, option))
            return true;
    return false;
}

static void offer_values(const char *help, struct text option, const char *typed, size_t kept)
{
    for (struct entry entry; next_entry(&help, &entry);) {
        if (!names(entry.head, option))
            continue;
        const char *comma = text_has(entry.head, " LIST") ? strrchr(typed, ',') : NULL;
        kept = comma ? (size_t)(comma + 1 - typed) : kept;
        for (struct text word; (word = next_word(&entry.meaning, " \n,;:")).length;) {
            if (!text_has(word, "|"))
                continue;
            for (struct text value; (value = next_word(&word, "|")).length;)
                offer(typed, kept, value, text_of(""));
        }
    }
}

void completion_of_argument(void (*write_help)(FILE *), const char *before, const char *word)
{
    char *help;
    size_t length, name_length = strcspn(word, "=");
    FILE *out = xopen_memstream(&help, &length);
    write_help(out);
    fclose(out);
    if (word[0] != '-')
        offer_values(help, text_of(before), word, 0);
    else if (word[name_length])
        offer_values(help, (struct text){word, name_length}, word, name_length + 1);
    else
        offer_options(help, word);
    free(help);
}
