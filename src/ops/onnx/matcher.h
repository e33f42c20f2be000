/* Finding the chains of chains.h, for the loop over a file's nodes. */
#pragma once

#include "ops/onnx/chains.h"

/* Before any node is imported: marks what may be inside a chain that ends in `last`. */
void mark_chain_links(const value_lookup *values, const Onnx__Node *last);

/* Puts off the import of a marked node until its result is fetched. False if it cannot wait. */
bool postpone_node(const value_lookup *values, const Onnx__Node *source);

/* Sets *found, and im->result if a chain ends in `last`. */
pleat_status import_chain(importer *im, const value_lookup *values, const Onnx__Node *last,
                          bool *found, pleat_error *error);
