/* Pictures of a fabric, by Graphviz. Each is a file_writer_fn whose content is a struct fabric. */
#ifndef CONTROLLER_REPORT_DRAWING_H
#define CONTROLLER_REPORT_DRAWING_H

#include "base/file.h"

/* Reading the output as a FABRIC gives the same circuits. */
file_writer_fn drawing_write_dot;
file_writer_fn drawing_write_svg;

/* For a page to colour. It has no legend, and each link's id lists its circuits: "c3" or "c3-12".
 */
file_writer_fn drawing_write_bare_svg;

#endif
