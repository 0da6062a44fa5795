"""Requests find the engines that serve their model."""

import openai
import pytest

HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}


@pytest.fixture
def mixed(start_engine, start_fleet):
    return start_fleet([start_engine("alpha"), start_engine("beta"), start_engine("alpha")])


def test_the_model_list_names_each_model_once_as_its_engine_describes_it(mixed):
    models = mixed.client.models.list().data

    assert sorted((model.id, model.owned_by) for model in models) == [("alpha", "llamacpp"), ("beta", "llamacpp")]


def test_two_models_work_behind_one_address(mixed):
    # llama.cpp answers to any name, and its reply names the model that really ran.
    asked = ["alpha", "beta", "beta", "alpha", "beta", "alpha"]

    assert [mixed.client.chat.completions.create(model=name, **HELLO).model for name in asked] == asked


def test_any_name_will_do_where_there_is_one_model(fleet):
    assert fleet.client.chat.completions.create(model="gpt-4o", **HELLO).model == "tiny"


def test_an_unknown_name_among_several_models_raises_not_found_with_the_choices(mixed):
    with pytest.raises(openai.NotFoundError) as raised:
        mixed.client.chat.completions.create(model="gpt-4o", **HELLO)

    assert raised.value.code == "model_not_found"
    assert "alpha" in raised.value.body["message"]
    assert "beta" in raised.value.body["message"]
