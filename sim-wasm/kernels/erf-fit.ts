// The fit by which the simulator computes the error function. The chip has a quick tanh, so codelets use that instead.

/** erf(x) / x on [0, 4] as a ratio of polynomials in x², highest power first. */
export const ERF_ABOVE = [
  1.98679468e-6, 0.000284563479, 0.00388325116, 0.0531014607, 0.193542942, 1.12837914,
];
export const ERF_BELOW = [3.74201751e-5, 0.00118554795, 0.0152070665, 0.115349119, 0.504855523, 1];
/** From here on the nearest f32 is 1. */
export const ERF_SATURATES = 3.92;
