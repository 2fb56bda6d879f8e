/* libarchive's zip reader calls Nettle only once it has a password, and we never give one. So these
 * stand in for Nettle, which a wheel then need not bundle. */
#include <stdlib.h>

#define NEVER_CALLED(name)                                                                         \
    void nettle_##name(void)                                                                       \
    {                                                                                              \
        abort();                                                                                   \
    }

NEVER_CALLED(aes128_encrypt)
NEVER_CALLED(aes128_set_encrypt_key)
NEVER_CALLED(aes192_encrypt)
NEVER_CALLED(aes192_set_encrypt_key)
NEVER_CALLED(aes256_encrypt)
NEVER_CALLED(aes256_set_encrypt_key)
NEVER_CALLED(hmac_sha1_digest)
NEVER_CALLED(hmac_sha1_set_key)
NEVER_CALLED(hmac_sha1_update)
NEVER_CALLED(pbkdf2_hmac_sha1)
