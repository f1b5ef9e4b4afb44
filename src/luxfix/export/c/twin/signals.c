/* The signals of a reading's columns (site/signals.py). A column is one channel as one photodiode sees it,
   and is the sum of its paths, one from each lamp on the channel. */

/* Some of the columns, each in a slot. */
typedef struct {
    int count, columns[SLOTS + 1];
    int firsts[SHARED ? SLOTS + 1 : 1]; /* each slot's first path, and then their number */
} Slots;

typedef struct {
    Path paths[PATHS];
    float diffuse[SLOTS][OFFSET]; /* summed for each slot, since no reading can hide it */
} Light;

static inline int channel_of(int column) { return column / PHOTODIODES; }
static inline int first_path(const Slots *slots, int slot) { return SHARED ? slots->firsts[slot] : slot; }

static inline int first_lamp(const Optics *optics, int channel)
{
    return SHARED ? (int)optics->channel_starts[channel] : channel;
}

/* Fill in `firsts`, for slots that have their columns. */
static inline void count_paths(const Optics *optics, Slots *slots)
{
    slots->firsts[0] = 0;
    for (int slot = 0; SHARED && slot < slots->count; slot++) {
        const int channel = channel_of(slots->columns[slot]);
        slots->firsts[slot + 1] = slots->firsts[slot] + first_lamp(optics, channel + 1) - first_lamp(optics, channel);
    }
}

/* From the light at a photodiode to its signal. A turn of the body also carries the photodiode along. */
static inline void receive(const Photodiode *photodiode, float *light)
{
    UNROLLED for (int turn = 0; turn < TURNS; turn++)
        light[TILT_A + turn] += dot(light, photodiode->swings[turn]);
    UNROLLED for (int part = 0; part < OFFSET; part++)
        light[part] *= photodiode->gain;
}

static inline void illuminate_slot(const Optics *optics, const Slots *slots, int slot, View *view, Light *light)
{
    const int lamp = first_lamp(optics, channel_of(slots->columns[slot]));
    const int count = first_path(slots, slot + 1) - first_path(slots, slot);
    Path *paths = light->paths + first_path(slots, slot);
    float *diffuse = light->diffuse[slot], more[OFFSET];
    shine(optics, lamp, view, paths, diffuse);
    for (int other = 1; other < count; other++) {
        shine(optics, lamp + other, view, paths + other, more);
        UNROLLED for (int part = 0; part < OFFSET; part++)
            diffuse[part] += more[part];
    }
    if (!ORIENTED)
        return;
    receive(&view->photodiode, diffuse);
    for (int each = 0; each < count; each++)
        receive(&view->photodiode, paths[each].direct);
}

static void illuminate(const Optics *optics, const Slots *slots, const float *pose, const float *normal,
                       Light *light)
{
    Body body;
    View view;
    if (ORIENTED)
        find_body(normal, pose, &body);
    for (int photodiode = 0; photodiode < PHOTODIODES; photodiode++) {
        find_photodiode(&optics->mounts, photodiode, pose, normal, &body, &view.photodiode);
        find_view(optics, &view);
        for (int slot = 0; slot < slots->count; slot++)
            if (slots->columns[slot] % PHOTODIODES == photodiode)
                illuminate_slot(optics, slots, slot, &view, light);
    }
}

/* A slot's light with the lamps that are in view, which it marks as seen. */
static inline float light_in_view(const Slots *slots, int slot, Light *light)
{
    float total = light->diffuse[slot][LEVEL];
    for (int index = first_path(slots, slot); index < first_path(slots, slot + 1); index++) {
        Path *path = light->paths + index;
        path->seen = path->margin >= 0;
        total += path->seen * path->direct[LEVEL];
    }
    return total;
}
