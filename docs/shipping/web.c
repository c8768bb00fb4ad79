/* What draw.html calls: the model, and the addresses of its input and output in WebAssembly's memory. */
#include "digits.h"

#define EXPORT(name) __attribute__((export_name(name)))

static _Alignas(64) unsigned char scratch[DIGITS_SCRATCH_BYTES];
static uint8_t image[DIGITS_INPUTS];
static float probabilities[DIGITS_OUTPUTS];

EXPORT("image") uint8_t *image_address(void) { return image; }
EXPORT("probabilities") float *probabilities_address(void) { return probabilities; }
EXPORT("predict") int predict(void) { return digits_predict(image, probabilities, scratch); }
