// The whole C++ API. Start with context.h, which states what all operators have in common.
#pragma once

#include "sparsel/bounds.h"
#include "sparsel/bucketize.h"
#include "sparsel/coalesce.h"
#include "sparsel/context.h"
#include "sparsel/convert.h"
#include "sparsel/diag.h"
#include "sparsel/embedding.h"
#include "sparsel/isa.h"
#include "sparsel/padding.h"
#include "sparsel/permute.h"
#include "sparsel/ranges.h"
#include "sparsel/select.h"
#include "sparsel/spmm.h"
#include "sparsel/spspmm.h"
#include "sparsel/sums.h"
#include "sparsel/transpose.h"
