/* Copying to memory that nothing will read soon. */
#ifndef COLLECTIVES_KERNELS_STREAMING_COPY_H
#define COLLECTIVES_KERNELS_STREAMING_COPY_H

#include <stddef.h>

/*
 * memcpy(), but where it can it neither reads the target first nor fills the cache with it. Unless
 * @p also is NULL, it makes an ordinary copy there in the same pass.
 */
void streaming_copy(void *to, void *also, const void *from, size_t bytes);

#endif
