/* The OTHER_ACTIVATIONS of activation.h, one value at a time, through the C library. */
#pragma once

#include "kernels/activation.h"

double plain_function(activation kind, activation_settings s, double x);
double plain_derivative(activation kind, activation_settings s, double x);
