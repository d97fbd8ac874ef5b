"""Running one of our graphs in TensorFlow."""

from contextlib import contextmanager

import tensorflow

from opwright.tensorflow import to_graph_def


@contextmanager
def tensorflow_session(graph, config=None):
    v1 = tensorflow.compat.v1
    with tensorflow.Graph().as_default(), v1.Session(config=config) as session:
        tensorflow.import_graph_def(v1.GraphDef.FromString(to_graph_def(graph)), name="")
        session.run("initialize_variables")
        yield session
