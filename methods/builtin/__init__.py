"""The built-in methods. A file that is added here is found automatically.

Each is written against `mnar.methods` alone, except that Cali-MR extends MR, and InterD has AutoDebias as a teacher.

Each file's docstring gives its loss and a key to its symbols. docs/reference/departures.md says in full where each
method differs from its source. These symbols mean the same in every file:

    D, O, S   all user-item pairs; the log; the random rows that a method may train on, `task.sample`
    B, Q      a batch of the log, `batch`; pairs drawn uniformly from D, which have no labels, `self.uniform(size)`
    o, ρ      1 if a pair is in the log, and otherwise 0; the log's density |O|/|D|, `self.density`
    y, s, r̂   a pair's label; its raw score, `self.model(pairs)`; its prediction, `self.prediction(scores)`
    ℓ, e      the protocol's loss, cross-entropy or squared error; a pair's error ℓ(s, y), `self.error(scores, labels)`
    p̂         a pair's estimated propensity, which is its chance of being logged
    σ, CE     the sigmoid function; cross-entropy
    sg(x)     x with its gradient stopped, `x.detach()`

A mean over D is too costly to compute. So a loss treats the pairs of Q as missing from the log, and corrects that on B:

    mean_D f(o) ≈ mean_Q f(0) + ρ·mean_B [f(1) − f(0)]
"""
