/* How the kernel shares a core between this thread and others. */
#ifndef BASE_SYSTEM_TURNS_H
#define BASE_SYSTEM_TURNS_H

/*
 * Asks for short turns, so that the calling thread gets a busy core soon after it wakes. Its share
 * of the time stays the same. Linux before 6.12 takes no notice.
 */
void turns_shorten(void);

#endif
