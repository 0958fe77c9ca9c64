"""How each of ConceptNet's and FVQA's relations is said. `wordings.py` explains the notation."""

from hf_vqa.data.generator.wordings import Wording

FACT_WORDINGS = {
    "usedfor": Wording(
        "is used for; can be used for; is meant for; is often used for; is usually meant for; is useful for",
        "is used to; can be used to; is meant to; is often used to; is usually meant to; does serve to",
        presumes_action=True,
        whole={
            "object": """
                What is the purpose of {a}?; What do people use {a} for?; What is the function of {a}?
                What can you use {a} for?; What purpose {does} {a} serve?; What is the use of {a}?
            """
        },
        object_is_thing=False,
    ),
    "capableof": Wording(
        "is capable of; is known to be capable of",
        "can; is able to; does have the ability to; is usually able to; is known to be able to",
        presumes_action=True,
        whole={
            "object": """
                What can {a} do?; What {is} {a} capable of?; What {is} {a} able to do?
                Tell me what {a} can do.; What {is} {a} known to be able to do?
                What {does} {a} have the ability to do?
            """
        },
        framed_object=False,
        object_is_thing=False,
    ),
    "hasproperty": Wording(
        """
        is known to be; is typically; can be described as; is often described as; is generally known to be
        does tend to be; does have the property
        """,
        whole={
            "object": """
                What {is} {a} usually like?; What property {does} {a} have?; How can {a} be described?
                What is a known property of {a}?; How {is} {a} typically described?; Name a quality of {a}.
            """
        },
        framed_object=False,
        object_is_thing=False,
    ),
    "receivesaction": Wording(
        "can be; is often; can get; can often be; can sometimes get; is sometimes",
        "is something people; is something you can; is a thing people; is something people can; is a thing you can",
        presumes_action=True,
        whole={
            "object": """
                What can be done to {a}?; What do people do with {a}?; What often happens to {a}?
                What is usually done with {a}?; What can people do to {a}?
            """
        },
        framed_object=False,
        object_is_thing=False,
    ),
    "atlocation": Wording(
        """
        is usually found {in}; can be found {in}; is likely to be {in}; is often found {in}; is likely to be found {in}
        is typically located {in}; is normally kept {in}
        """,
        whole={
            "object": """
                Where {is} {a} usually found?; Where can {a} be found?; Where would you expect to find {a}?
                Where {is} {a} likely to be found?; In which place would you usually find {a}?
                What is the typical location of {a}?
            """,
            "seen object": """
                Where in this picture {is} {a} usually found?; Which {thing} here is a likely place for {a}?
                Where in the image would you expect to find {a}?; Where in this photo can {a} often be found?
                Which {thing} in the picture is a typical place to find {a}?
            """,
            "object phrase": """
                the place where {a} {is} usually found; the {thing} where you would expect to find {a}
                the typical location of {a}; the {thing} where {a} can be found; the place where you would find {a}
            """,
        },
        framed_object=False,
        counted_object=True,
    ),
    "isa": Wording(
        "is a kind of; is a type of; is a sort of; is generally a type of; is known to be a kind of; is an example of",
        whole={"object": "What kind of thing {is} {a}?; What type of thing {is} {a}?"},
    ),
    "belongsto": Wording(
        """
        does belong to the category; is in the category of; does fall under; does fall in the category
        does belong under the category of; does belong to; is classified under
        """,
        whole={
            "object": """
                Which category {does} {a} belong to?; What is the category of {a}?; What {is} {a} classified under?
                What category {does} {a} fall under?; To which category {does} {a} belong?
                What {does} {a} fall under?
            """,
            "seen object": "Which {thing} in this picture names the category of {a}?",
            "object phrase": "the {thing} that names the category of {a}",
        },
        framed_object=False,
    ),
    "hasa": Wording(
        "does usually have; does come with; is known to have; does often have; does typically come with; can have",
        counted_object=True,
    ),
    "partof": Wording(
        "is part of; is a part of; is a component of; is usually part of; is often a component of; does form part of",
        counted_object=True,
    ),
    "madeof": Wording(
        "is made of; is made from; can be made out of; is usually made from; is often made out of; does consist of"
    ),
    "desires": Wording(
        "does want; does like; does desire; does usually want; is known to like",
        "does want to; does like to; does desire to; does usually want to; is known to like to",
    ),
    "relatedto": Wording(
        "is related to; is associated with; does have to do with; is often associated with; is generally related to"
    ),
    "createdby": Wording(
        "is created by; is made by; is produced by; is usually created by; can be produced by", counted_object=True
    ),
    "causes": Wording("does cause; can cause; can lead to; does often cause; is known to lead to"),
    "definedas": Wording("is defined as; can be defined as", object_is_thing=False),
    "symbolof": Wording("is a symbol of; does symbolize"),
    "similarto": Wording("is similar to; does resemble", counted_object=True),
    "instanceof": Wording("is an instance of"),
}
