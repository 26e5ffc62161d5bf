#ifndef MEDIAN_H
#define MEDIAN_H

/* It sorts the values. */
double median(double *values, int count);

#endif
