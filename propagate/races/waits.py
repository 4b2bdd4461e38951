"""Why threads wait for good: a cycle of locks, or a signal that came before its wait."""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from propagate.races.analysis import Analysis
from propagate.races.candidates import Action, Candidate, Moment, Pattern, Reversal
from propagate.races.history import Call
from propagate.races.library import Role
from propagate.races.ordering import joined_threads


def _waits_for(run: Analysis, stuck: list[Call]) -> nx.DiGraph:
    """Between threads. An edge goes if the thread that asks for a lock gets it before its holder did."""
    graph, joined = nx.DiGraph(), joined_threads(run.history)
    futexes = {waiter.thread: waiter.address for waiter in run.history.trace.summary.ending.waiters}
    for call in stuck:
        if call in joined:
            graph.add_edge(call.thread, joined[call], wait=Moment(run, call.first, Action.JOIN, joined[call]))
        elif call.role in (Role.LOCKS, Role.TAKES):
            wait = Moment(run, call.first, Action.LOCK, call.subject)
            for section in run.sections.left_open(call.subject):
                taken = Moment(run, section.entrance, Action.LOCK, call.subject)
                graph.add_edge(call.thread, section.thread, wait=wait, reversal=Reversal(taken, wait))
        elif call.role is Role.WAITS and futexes.get(call.thread) == (mutex := call.arguments[1]):  # it was woken
            for section in run.sections.left_open(mutex):
                graph.add_edge(call.thread, section.thread, wait=Moment(run, call.last, Action.LOCK, mutex))
    for call in stuck:  # what it waits for may be the work of a thread that it keeps out
        if call.role in (Role.TAKES, Role.WAITS, Role.MEETS) and graph.has_node(call.thread):
            kept_out = [thread for thread, _, reversal in graph.in_edges(call.thread, "reversal") if reversal]
            for thread in () if graph.out_degree(call.thread) else kept_out:
                graph.add_edge(call.thread, thread, wait=Moment(run, call.first, Action.WAIT, call.subject))
    return graph


def _cycles(graph: nx.DiGraph) -> Iterator[Candidate]:
    for threads in nx.strongly_connected_components(graph):
        if (part := graph.subgraph(threads)).number_of_edges():
            edges = [graph.edges[edge] for edge in nx.find_cycle(part, min(threads))]
            waits = sorted((edge["wait"] for edge in edges), key=lambda wait: wait.step)
            reversals = tuple(edge["reversal"] for edge in edges if "reversal" in edge and len(edges) > 1)
            yield Candidate(Pattern.DEADLOCK, tuple(waits), reversals, 0)


def _lost_signals(run: Analysis, stuck: list[Call]) -> Iterator[Candidate]:
    signalled = run.history.calls_by_subject(Role.SIGNALS)
    for wait in (call for call in stuck if call.role is Role.WAITS):
        signals = [call for call in signalled.get(wait.subject, []) if call.thread != wait.thread]
        for signal in [call for call in signals if call.first < wait.last][-1:]:
            if not run.ordering.orders(np.array([signal.first]), np.array([wait.first]))[0]:
                first = Moment(run, signal.first, Action.SIGNAL, wait.subject)
                second = Moment(run, wait.first, Action.WAIT, wait.subject)
                yield Candidate(Pattern.ORDER, (first, second), (Reversal(first, second),), 0)


def wait_candidates(run: Analysis) -> list[Candidate]:
    """For a run that hangs."""
    stuck = [call for call in run.history.calls if call.result is None and call.thread in run.history.live_threads]
    return [*_cycles(_waits_for(run, stuck)), *_lost_signals(run, stuck)]
