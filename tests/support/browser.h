/* Opens a page in headless Chromium. */
#ifndef TESTS_SUPPORT_BROWSER_H
#define TESTS_SUPPORT_BROWSER_H

#include "tests/support/json_path.h"

/*
 * Returns what page_probe.js saw in page.html, of the scratch folder. It asserts that the console
 * stayed empty, that no table is cut off and no chart blank, and that every section says where its
 * figures came from.
 */
json_t *browse(void);

/* With no assertion: the JSON is on standard output, and the console on standard error. */
struct outcome browse_unchecked(void);

#endif
