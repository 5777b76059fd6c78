"""Pipelines that spaCy trains and saves for these tests. Each is made when it is first asked for."""

import functools

import pytest
import spacy
from parity import sample_texts
from small_pipelines import RECIPES
from small_training import label_sentences, train


@pytest.fixture(scope="session")
def english_texts():
    return sample_texts("en")


@pytest.fixture(scope="session")
def oracle():
    """`oracle(name)` is spaCy's pipeline from a package or a folder. Tests share it, so none changes it."""
    return functools.cache(spacy.load)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, oracle, english_texts):
    """`trained(name)` is the folder of the pipeline that `small_pipelines.RECIPES[name]` describes."""
    sentences = label_sentences(oracle("en_core_web_sm"), english_texts)

    @functools.cache
    def folder_of(name):
        folder = tmp_path_factory.mktemp(name)
        train(RECIPES[name], sentences).to_disk(folder)
        return folder

    return folder_of
