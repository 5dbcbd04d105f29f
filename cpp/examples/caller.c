/* cc caller.c $(pkg-config --cflags --libs fisherform) */
#include <fisherform.h>
#include <stdio.h>

enum { UNITS = 2, INPUTS = 2, P = UNITS * INPUTS + UNITS };

static void print(const char* name, const double* values, int count) {
  printf("%s", name);
  for (int i = 0; i < count; ++i) printf(" %.17g", values[i]);
  printf("\n");
}

int main(void) {
  const double cov[INPUTS * INPUTS] = {0.8, 0.3, 0.3, 0.6};
  const double theta[P] = {1.0, -0.5, 0.3, 1.2, /* w */ 1.0, -0.7};
  const double v[P] = {1, 2, 3, 4, 5, 6};
  double dense[P * P], product[P], solution[P], logdet = 0;
  fisherform_inputs* inputs = NULL;
  fisherform_fisher* fisher = NULL;
  fisherform_error error;

  const int failed = fisherform_gaussian(INPUTS, cov, INPUTS * INPUTS, NULL, 0, &inputs, &error) ||
                     fisherform_create(inputs, UNITS, 1, 0, theta, P, NULL, &fisher, &error) ||
                     fisherform_dense(fisher, dense, P * P, &error) ||
                     fisherform_product(fisher, v, product, P, &error) ||
                     fisherform_solve(fisher, v, solution, P, 1e-3, 1e-10, &error) ||
                     fisherform_logdet(fisher, 0, &logdet, &error);
  if (failed) {
    fprintf(stderr, "%s\n", error.message);
  } else {
    print("dense", dense, P * P);
    print("product", product, P);
    print("solution", solution, P);
    print("logdet", &logdet, 1);
  }
  fisherform_destroy(fisher);
  fisherform_inputs_destroy(inputs);
  return failed;
}
