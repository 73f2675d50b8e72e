/* Work from a CSV file, or the JSON of `weft plan`. */
#ifndef WORK_IMPORT_TRAFFIC_FILE_H
#define WORK_IMPORT_TRAFFIC_FILE_H

#include "work/import/work_file.h"
#include "work/traffic.h"

/*
 * These fill empty @p traffic; @p path is for errors. A plan or a list of pairs names only the
 * hosts that have work, so it fits any fabric that has them: its result has at least @p hosts. If
 * it has an iteration, that is given as unfinished work.
 */
int traffic_sheet_parse(const char *path, const char *text, uint32_t hosts, struct traffic *traffic,
                        struct error *err);
int plan_json_parse(const struct work_request *request, const char *text, struct traffic *traffic,
                    struct work_graph **graph, struct error *err);

#endif
