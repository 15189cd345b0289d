#pragma once

#define SPARSEL_EXPORT __attribute__((visibility("default")))
