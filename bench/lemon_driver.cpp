// LEMON's minimum mean cycle algorithms, from arrays in to answer out, for bench/cycles.py.

#include <cstdint>

#include <lemon/howard_mmc.h>
#include <lemon/karp_mmc.h>
#include <lemon/smart_graph.h>

using Graph = lemon::SmartDigraph;
using Costs = Graph::ArcMap<double>;

template <class Method>
static double max_mean(int nodes, int arcs, const int64_t *sources, const int64_t *targets,
                       const double *weights) {
    Graph graph;
    graph.reserveNode(nodes);
    graph.reserveArc(arcs);
    for (int node = 0; node < nodes; node++) graph.addNode();
    for (int arc = 0; arc < arcs; arc++)
        graph.addArc(Graph::nodeFromId(sources[arc]), Graph::nodeFromId(targets[arc]));
    Costs costs(graph);
    for (int arc = 0; arc < arcs; arc++) costs[Graph::arcFromId(arc)] = -weights[arc];
    Method method(graph, costs);
    method.run();
    return -method.cycleMean();
}

extern "C" double karp(int nodes, int arcs, const int64_t *sources, const int64_t *targets,
                       const double *weights) {
    return max_mean<lemon::KarpMmc<Graph, Costs>>(nodes, arcs, sources, targets, weights);
}

extern "C" double howard(int nodes, int arcs, const int64_t *sources, const int64_t *targets,
                         const double *weights) {
    return max_mean<lemon::HowardMmc<Graph, Costs>>(nodes, arcs, sources, targets, weights);
}
