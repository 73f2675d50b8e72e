/* Weft's own work file. docs/reference/work.md has its syntax. */
#ifndef WORK_IMPORT_WORK_TEXT_H
#define WORK_IMPORT_WORK_TEXT_H

#define WORK_TEXT_MARK "weft-work"
#define WORK_TEXT_VERSION 1
/* With no group of its own name, this one is all ranks. */
#define WORK_TEXT_ALL "all"

#endif
