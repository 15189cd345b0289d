// The collectives that have more to them than one message for each peer. Each works on an exchange
// that has begun, and finishes it.
//
// Every rank talks to every other directly. That moves no more bytes than a ring, takes two steps
// where a ring takes 2n - 2, and lets one rank combine all the values of an element in rank order.
#pragma once

#include "net/group/exchange.h"
#include "net/group/reduce.h"

namespace sparsel::net::algorithms {

void broadcast(Exchange& exchange, Output data, int root);
void all_reduce(Exchange& exchange, Output data, const Reducer& reducer);
void reduce(Exchange& exchange, Output data, const Reducer& reducer, int root);
void reduce_scatter(Exchange& exchange, std::span<const Input> inputs, Output output,
                    const Reducer& reducer);

}  // namespace sparsel::net::algorithms
