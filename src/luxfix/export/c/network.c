/* Run one of the networks, and return its last sums, which lie in `work`.
   WEIGHTS has, network by network and neuron by neuron, a bias and then a weight for each input. */
static const float *forward(int network, const float *inputs, float work[2][WIDEST])
{
    const uint32_t *widths = WIDTHS + network * (DEPTH + 1);
    const float *weight = WEIGHTS + FIRST_WEIGHTS[network];
    for (int layer = 0; layer < DEPTH; layer++) {
        float *outputs = work[layer % 2];
        for (uint32_t neuron = 0; neuron < widths[layer + 1]; neuron++) {
            float sum = *weight++;
            for (uint32_t input = 0; input < widths[layer]; input++)
                sum += *weight++ * inputs[input];
            outputs[neuron] = layer + 1 < DEPTH ? ACTIVATE(sum) : sum;
        }
        inputs = outputs;
    }
    return inputs;
}
