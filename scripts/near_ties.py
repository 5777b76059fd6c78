"""Traces a difference from spaCy to near-ties in spaCy's own scores.

Where two classes score almost alike, rounding decides, and one such choice can change a whole sentence.
That a document has a near-tie somewhere proves little. So spaCy is run again a step at a time, with the
near-tie decided the other way, and must then give exactly the other annotations.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy

# The most by which a probability may differ from spaCy's.
TOLERANCE = 1e-4
# The largest margin of a near-tie between classes. Their scores are not normalized, and reach about 100.
MAX_MARGIN = 1e-3

TAGGERS = ["tagger", "morphologizer", "senter"]


@dataclass(frozen=True)
class NearTie:
    """A choice of a component at a word. It has no position, since a repeated passage repeats its ties."""

    component: str
    word: str
    winner: int
    runner_up: int
    margin: float = field(compare=False)

    def __str__(self) -> str:
        return f"{self.component} at {self.word!r}, by a margin of {self.margin:.1e}"


def annotations(doc: Any) -> dict[str, Any]:
    """`doc.to_json()` without the scores of the categories, which may differ by rounding."""
    content: dict[str, Any] = doc.to_json()
    if "cats" in content:
        content["cats"] = sorted(content["cats"])
    return content


def span_scores(doc: Any, key: str) -> list[float]:
    # spaCy has no scores for a document without candidates, and a column of them if spans have one label.
    return [float(score) for score in numpy.ravel(doc.spans[key].attrs.get("scores", []))]


def distance(left: dict[str, Any], right: dict[str, Any]) -> int:
    """The number of tokens, entities, sentences and other parts that only one of two annotations has."""

    def parts(content: dict[str, Any]) -> set[str]:
        found: set[str] = set()
        for key, value in content.items():
            items = value if isinstance(value, list) else [value]
            found.update(f"{key} {ordered(item)}" for item in items)
        return found

    def ordered(item: Any) -> Any:
        if isinstance(item, dict):
            return sorted((key, ordered(value)) for key, value in item.items())
        return [ordered(part) for part in item] if isinstance(item, list) else item

    return 0 if left == right else max(1, len(parts(left) ^ parts(right)))


class Replay:
    """A run of spaCy on the text of the document `target`, with the near-ties `to_flip` reversed."""

    def __init__(self, nlp: Any, target: Any, to_flip: list[NearTie], max_margin: float) -> None:
        self.target = target
        self.to_flip = to_flip
        self.max_margin = max_margin
        self.met: list[NearTie] = []
        self.flipped: list[NearTie] = []
        self.doc = nlp.make_doc(target.text)
        for name, component in nlp.pipeline:
            self.run(nlp.get_pipe_meta(name).factory, component)
        self.distance = distance(annotations(self.doc), annotations(target))

    def run(self, factory: str, component: Any) -> None:
        if len(self.doc) == 0:
            component(self.doc)
        elif factory in TAGGERS:
            classes = self.token_scores(component, 1).argmax(axis=1)
            component.set_annotations([self.doc], [classes])
        elif factory == "trainable_lemmatizer":
            scores = self.token_scores(component, component.top_k)
            trees = component._scores2guesses_top_k_greater_1([self.doc], [scores])
            component.set_annotations([self.doc], trees)
        elif factory in ["parser", "ner"]:
            self.run_transitions(component)
        elif factory in ["spancat", "spancat_singlelabel"]:
            self.run_spancat(component)
        else:
            component(self.doc)

    def decide(self, component: Any, word: str, scores: Any, winner: int, runner_up: int) -> None:
        """Notes the choice between two classes if it is a near-tie, and changes `scores` to flip it."""
        margin = float(scores[winner] - scores[runner_up])
        if margin > self.max_margin:
            return
        tie = NearTie(component.name, word, int(winner), int(runner_up), margin)
        self.met.append(tie)
        if tie in self.to_flip:
            self.flipped.append(tie)
            scores[runner_up] = numpy.nextafter(scores[winner], numpy.float32("inf"))

    def token_scores(self, component: Any, top_k: int) -> Any:
        """The scores of a component that tries the `top_k` best classes of each token in order."""
        [all_scores] = component.model.predict([self.doc])
        for token, scores in zip(self.doc, all_scores, strict=True):
            ranking = numpy.argsort(-scores, kind="stable")[: top_k + 1]
            for winner, runner_up in zip(ranking, ranking[1:], strict=False):
                self.decide(component, token.text, scores, winner, runner_up)
        return all_scores

    def run_transitions(self, component: Any) -> None:
        component._ensure_labels_are_added([self.doc])
        moves = component.moves
        names = [moves.get_class_name(move) for move in range(moves.n_moves)]
        [state] = moves.init_batch([self.doc])
        step_model = component.model.predict([self.doc])
        while not state.is_final():
            scores = numpy.ascontiguousarray(step_model.predict([state])[:, : len(names)])
            ranking = numpy.argsort(-scores[0], kind="stable")
            allowed = (move for move in ranking if moves.is_valid(state, names[move]))
            winner = next(allowed, None)
            runner_up = next(allowed, None)
            if winner is not None and runner_up is not None:
                # When the buffer is empty this is -1, the last word.
                word = self.doc[state.B(0)].text
                self.decide(component, word, scores[0], winner, runner_up)
            component.transition_states([state], scores)
        component.set_annotations([self.doc], [state])

    def run_spancat(self, component: Any) -> None:
        """Spans tie with the threshold and with each other. So all scores move towards the target's
        choice at once, each by no more than the tolerance."""
        candidates, scores = component.predict([self.doc])
        component.set_annotations([self.doc], (candidates, scores))
        key = component.key
        wanted = places(self.target.spans[key])
        if places(self.doc.spans[key]) == wanted:
            return

        rows = {(start, end): row for row, (start, end) in enumerate(candidates.dataXd.tolist())}
        moved = scores.astype("float64")
        moved[:, : len(component.labels)] -= TOLERANCE / 2
        for rank, (place, score) in enumerate(zip(wanted, span_scores(self.target, key), strict=True)):
            start, end, label = place
            if (start, end) not in rows or label not in component.labels:
                return
            cell = (rows[start, end], component.labels.index(label))
            if abs(score - scores[cell]) > TOLERANCE:
                return
            # Spans with equal scores keep the target's order.
            moved[cell] = score + 1e-13 * (len(wanted) - rank)
        component.set_annotations([self.doc], (candidates, moved))
        self.flipped.append(NearTie(component.name, "its spans", 0, 0, TOLERANCE))


def places(spans: Any) -> list[tuple[int, int, str]]:
    return [(span.start, span.end, span.label_) for span in spans]


def trace(nlp: Any, target: Any, max_margin: float = MAX_MARGIN) -> Replay | None:
    """The run of spaCy's pipeline `nlp` that gives the annotations of `target`, if near-ties allow one."""
    best = Replay(nlp, target, [], max_margin)
    while best.distance > 0:
        untried = [tie for tie in dict.fromkeys(best.met) if tie not in best.to_flip]
        untried.sort(key=lambda tie: tie.margin)
        attempts = (Replay(nlp, target, [*best.to_flip, tie], max_margin) for tie in untried)
        current_distance = best.distance
        closer = next((attempt for attempt in attempts if attempt.distance < current_distance), None)
        if closer is None:
            return None
        best = closer
    return best
