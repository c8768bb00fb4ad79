/* Reads 28x28 images of bytes from standard input, and prints the class of each and its probability. */
#include <stdio.h>

#include "digits.h"

int main(void)
{
    static _Alignas(64) unsigned char scratch[DIGITS_SCRATCH_BYTES];
    uint8_t image[DIGITS_INPUTS];
    float probabilities[DIGITS_OUTPUTS];

    while (fread(image, sizeof image, 1, stdin) == 1) {
        int best = digits_predict(image, probabilities, scratch);
        printf("%s %.3f\n", digits_classes[best], probabilities[best]);
    }
    return 0;
}
