// From analogRead to a fix on the serial port, for a 32-bit board. It samples a window and then computes.
// Written by `luxfix export` for luxfix_model.c.
#include <luxfix_model.h>

const uint32_t RATE_HZ = $whole_rate;
const long LENGTH = $length;  // samples of each photodiode in a window
const int PINS[LUXFIX_PHOTODIODES] = {$pins};  // in the order of the receiver's table

static LUXFIX_SAMPLE samples[LENGTH][LUXFIX_PHOTODIODES];
static luxfix_demodulator demodulator;

// Returns false if the ADC fell a whole sample behind. A timer with DMA keeps better time than this loop.
static bool sampleWindow() {
  const uint32_t start = micros();
  for (long n = 0; n < LENGTH; n++) {
    const uint32_t due = 1000000ULL * n / RATE_HZ;
    uint32_t now;
    while ((now = micros() - start) < due) {}
    if (now - due > 1000000 / RATE_HZ) return false;
    for (int photodiode = 0; photodiode < LUXFIX_PHOTODIODES; photodiode++)
      samples[n][photodiode] = analogRead(PINS[photodiode]);
  }
  return true;
}

static void printField(float value) {
  Serial.print(',');
  Serial.print(value, 3);
}

void setup() {
  Serial.begin(115200);
  while (luxfix_demodulator_init(&demodulator, RATE_HZ, LUXFIX_WINDOW_S) || demodulator.length != LENGTH) {
    Serial.println("RATE_HZ must be over twice every lamp's frequency, and LENGTH must be one window of it.");
    delay(1000);
  }
  Serial.println(LUXFIX_HAS_HEADING ? "status,x,y,z,radius95,heading_deg" : "status,x,y,z,radius95");
}

void loop() {
  static const char *const statuses[] = {"ok", "degraded", "no_fix"};
  float rss[LUXFIX_LAMPS];
  luxfix_fix fix;
  if (!sampleWindow()) {
    Serial.println("analogRead could not keep up with RATE_HZ.");
    return;
  }
  luxfix_demodulate(&demodulator, samples[0], rss);  // a clipped window goes on to give no fix
  Serial.print(statuses[luxfix_locate(rss, NULL, &fix)]);
  printField(fix.x);
  printField(fix.y);
  printField(fix.z);
  printField(fix.radius95);
  if (LUXFIX_HAS_HEADING) printField(fix.heading_deg);
  Serial.println();
}
