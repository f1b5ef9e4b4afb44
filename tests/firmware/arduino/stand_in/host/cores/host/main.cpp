#include <stdlib.h>

#include "Arduino.h"

SerialPort Serial;

unsigned long micros()
{
    static uint32_t now = UINT32_MAX - 100000;  // it wraps during the first window
    return now += 7;
}

void delay(unsigned long) { exit(1); }  // the sketch waits only when it cannot go on

int analogRead(int)
{
    int sample;
    if (scanf("%d", &sample) != 1)
        exit(0);
    return sample;
}

int main()
{
    for (setup();;)
        loop();
}
