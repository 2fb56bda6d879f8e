#include "trace/text/rank_word.h"

#include <ctype.h>

#include "base/text.h"

static bool follows_word(const char *start, const char *at, const char *word)
{
    size_t length = strlen(word);
    at -= at > start && strchr("-_ .", at[-1]);
    return (size_t)(at - start) >= length && strncasecmp(at - length, word, length) == 0;
}

/* A local or group rank counts only if there is no plain one, and LoRA's is no process at all. */
static int rank_in_part(const char *start, const char *end, bool may_be_qualified)
{
    static const char *const qualifiers[] = {"local", "node", "group", "tp", "pp", "dp", "mp"};
    int plain = -1, qualified = -1;
    for (const char *word = start; (word = strcasestr(word, "rank")) && word < end; word++) {
        const char *at = word + strlen("rank");
        at += *at && strchr("-_ =.:", *at);
        at += *at == ' ' && strchr(":=", at[-1]);
        long number = isdigit((unsigned char)*at) ? strtol(at, NULL, 10) : MAX_RANKS;
        bool is_qualified = false;
        for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
            is_qualified |= follows_word(start, word, qualifiers[i]);
        if (number < MAX_RANKS && !follows_word(start, word, "lora"))
            *(is_qualified ? &qualified : &plain) = (int)number;
    }
    return plain >= 0 || !may_be_qualified ? plain : qualified;
}

int rank_in_title(const char *title)
{
    return rank_in_part(title, title + strlen(title), true);
}

int plain_rank_in(const char *text)
{
    return rank_in_part(text, text + strlen(text), false);
}

int rank_in_name(const char *path)
{
    const char *slash = strrchr(path, '/'), *end = path + strlen(path);
    int rank = rank_in_part(slash ? slash : path, end, true);
    if (rank >= 0 || !slash)
        return rank;
    const char *folder = memrchr(path, '/', slash - path);
    return rank_in_part(folder ? folder : path, slash, true);
}
