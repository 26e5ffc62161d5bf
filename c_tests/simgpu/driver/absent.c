/* The library in which a lookup continues when the simulated driver lacks a function. This one is
 * empty. fetch-cufile makes another, with a stub for all that the real cuFile asks for. */
typedef int nothing;
