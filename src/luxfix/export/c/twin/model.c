/* The twin, in single precision. Each part names the Python that it mirrors, and keeps its names.
   The code reads the model through these structs alone. Only its buffers have sizes fixed in advance, and
   what lets the compiler drop the code that a site has no use for: LUXFIX_DIMS, whether a channel may be SHARED
   by several lamps, whether lamps may have BEAM_TABLES, whether WALLS may dim them, the number of PHOTODIODES,
   and whether they make the receiver ORIENTED, so that it has a heading. block.c reads the members from a
   block, in this order. */

#include <limits.h>

#if INT_MAX < 2147483647
#error "The twin needs a processor of 32 bits or more."
#endif

/* A pose (site/pose.py): the position, the logarithm of a gain common to all lamps, two small turns of the
   receiver, its heading if it has one, and a signal added to every column. */
enum { X, Y, Z, LEVEL, TILT_A, TILT_B, HEADING, OFFSET = HEADING + ORIENTED, POSE };
enum { TURNS = OFFSET - TILT_A };
enum { NO_SLOT = -1, MOST_TERMS = 15 };

typedef struct {
    float low[3], pitch[3];
    int shape[3], lamps, terms; /* with no terms, there is no field */
    float step;                 /* what a value of 1 stands for */
    const int16_t *values;      /* (x, y, z, lamps, terms) */
} Field;

typedef struct {
    int length; /* of the tables together; 0 if no lamp has one, and then all are null */
    const float *tables;
    const int32_t *starts; /* of each lamp's table, or -1 for a cosine beam */
    const float *sides;
} Luminaires;

/* Photodiodes on a body with x forward and z up. All are null unless the receiver is ORIENTED. */
typedef struct {
    const float *positions, *normals, *gains;
} Mounts;

typedef struct {
    int columns, lamps, obstacles; /* columns go channel by channel, with one for each photodiode */
    const float *positions, *axes, *gains, *orders, *diffuse_gains;
    float beam1, beam2, beam3, facing[3], receiver_order, receiver2, cos_fov, height, falloff;
    const float *boxes; /* (obstacles, 2, 3) */
    Field reflections;
    float tabulated_lean;
    Field residual;
    Luminaires luminaires;
    Field shadows;
    const int32_t *channel_starts; /* each channel's first lamp, and then their number */
    Mounts mounts;
    Field transmission; /* the share of each lamp's light that walls let through. It comes last in a block */
} Optics;

typedef struct {
    float floor, constant, shot, relative, shift;
    const float *flicker;
} Noise;

typedef struct {
    float unit, dark, bounds[2][3], area[2][3];
    Optics optics;
    Noise noise;
    float tilt_sd, heading_sd, jitter_m;
    Field uncertainty; /* as deviations, which span fewer digits than variances */
    float radius_scale;
    Field map_error; /* the deviation, along each axis, of an error in the map that no reading can show */
} Site;

/* The lattice of the coarse search, in order along the site's longer side. */
typedef struct {
    int shape[3];
    float low[3], steps[3][3]; /* the first cell, and the move to the next along each axis of the lattice */
    float pitch_m;
    float slack; /* a cell is worth a start up to START_RATIO times the best cost, plus this */
    const float *peaks;   /* each cell's largest root, over 255 */
    const uint8_t *roots; /* (cells, channels), in steps of the cell's peak */
    /* If ORIENTED, those are each channel's largest. Its profile gives the others, in 256ths of that. */
    int profile_count;
    const uint16_t *profile_numbers; /* (cells, channels) */
    const uint8_t *profiles;         /* (profiles, CELL_HEADINGS, PHOTODIODES) */
    const int32_t *spans; /* (columns, 2): the range of the cells in which each column can be the strongest */
    const uint8_t *ambiguous; /* whether a reading at or beside each cell fits a second place too */
} Cells;

/* Gaussian priors. A deviation of zero holds its variable fixed. */
typedef struct {
    float level, level_sd, tilt_sd, offset_sd, lamp_sd, prior_cost;
    int cell_starts;
    float lowest_level, highest_level;
    int reason;
} Hypothesis;

/* Ridge regression with a Gaussian kernel, on inputs that are counted in steps from an origin. */
typedef struct {
    int count; /* of centres; 0 if the model has no correction */
    float gamma;
    const float *origin, *steps;
    const int16_t *centres; /* (count, inputs) */
    const float *weights;   /* (count, 3) */
} Correction;

typedef struct {
    Site site;
    Cells cells;
    Hypothesis hypotheses[2][HYPOTHESES]; /* for a reading without a normal, and for one with */
    Correction correction;
    int starts; /* how many cells a hypothesis is solved from, at most */
    int steady;
    float max_radius, plane_z;
    int name_bytes;
    const uint8_t *names; /* of the columns, in UTF-8, each ended by a zero */
} Twin;
