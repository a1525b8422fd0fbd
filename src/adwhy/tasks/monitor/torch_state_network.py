"""EvoNet (Hu et al., WSDM 2021): a recurrent graph network over the state graphs, with boosted trees on top."""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor, nn

from adwhy.stats.arrays import Floats
from adwhy.stats.state_graph import StateMixture

_HISTORY_LENGTH, _GRAPH_SIZE = 4, 8
_STEP_COUNT, _BATCH_SIZE, _LEARNING_RATE = 80, 128, 0.02


class StateNetwork(nn.Module):
    def __init__(self, state_vectors: Tensor) -> None:
        """`state_vectors`, shape (state_count, node_size), are the nodes' initial vectors."""
        super().__init__()
        self.state_vectors, node_size = state_vectors, state_vectors.shape[1]
        self.incoming, self.outgoing = nn.Linear(node_size, node_size), nn.Linear(node_size, node_size)
        self.attention = nn.Linear(_GRAPH_SIZE + node_size, 1)
        self.node_cell = nn.LSTMCell(node_size + _GRAPH_SIZE, node_size)
        self.graph_cell = nn.LSTMCell(node_size + 1, _GRAPH_SIZE)
        self.head = nn.Linear(state_vectors.numel() + _GRAPH_SIZE, 1)

    def forward(self, graphs: Tensor, events: Tensor) -> Tensor:
        """Map graphs (batch, length, state, state) and their own segments' events (batch, length) to vectors."""
        batch_size, _, state_count, _ = graphs.shape
        nodes = self.state_vectors.expand(batch_size, -1, -1)
        node_memory = torch.zeros_like(nodes).flatten(0, 1)
        graph_state = (torch.zeros(batch_size, _GRAPH_SIZE), torch.zeros(batch_size, _GRAPH_SIZE))
        for graph, event in zip(graphs.unbind(1), events.unbind(1), strict=True):
            messages = torch.maximum(self.incoming(graph @ nodes).tanh(), self.outgoing(graph.mT @ nodes).tanh())
            weight = self.attention(torch.cat([graph_state[0], messages.sum(1)], 1)).sigmoid()
            context = (weight * graph_state[0])[:, None].expand(-1, state_count, -1)
            node_inputs = torch.cat([messages, context], 2).flatten(0, 1)
            flat_nodes, node_memory = self.node_cell(node_inputs, (nodes.flatten(0, 1), node_memory))
            nodes = flat_nodes.unflatten(0, (batch_size, state_count))
            graph_state = self.graph_cell(torch.cat([event[:, None], weight * nodes.sum(1)], 1), graph_state)
        return torch.cat([nodes.flatten(1), graph_state[0]], 1)


def predict_with_network(mixture: StateMixture, graphs: Floats, labels: Floats, events: Floats | None = None) -> Floats:
    """Predict whether an event follows each graph, after training on the first ones, which `labels` cover.

    `events` say whether each graph's own segment has an event. By default, they are the previous graph's label.
    """
    if events is None:
        events = np.pad(labels, (1, len(graphs)))[: len(graphs)]
    indices = (np.arange(len(graphs))[:, None] + np.arange(1 - _HISTORY_LENGTH, 1)).clip(0)
    graph_inputs, event_inputs, targets, state_vectors = (
        torch.tensor(array, dtype=torch.float32)
        for array in (graphs[indices], events[indices], labels, np.hstack([mixture.means, mixture.variances]))
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = StateNetwork(state_vectors)
        optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE)
        for batch in torch.randint(len(labels), (_STEP_COUNT, _BATCH_SIZE)):
            logits = network.head(network(graph_inputs[batch], event_inputs[batch]))[:, 0]
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, targets[batch]).backward()
            optimizer.step()
    with torch.no_grad():
        vectors = network(graph_inputs, event_inputs).numpy()
    trees = HistGradientBoostingClassifier(max_iter=30, max_depth=3, min_samples_leaf=8, l2_regularization=1)
    return np.asarray(trees.fit(vectors[: len(labels)], labels).predict_proba(vectors)[:, 1])
