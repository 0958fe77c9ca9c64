"""Names, and relations, that mean the same. Each table leads from a key to the key that stands for it."""

from hf_vqa.text.normalisation import lenient_answer

# The first name of each line stands for the others.
_SYNONYMS = """
    airplane, plane, aeroplane, aircraft
    backpack, rucksack, knapsack
    bathtub, bath tub
    bicycle, bike
    car, automobile, motorcar
    child, kid
    couch, sofa, settee
    donut, doughnut
    faucet, water tap
    fire hydrant, hydrant
    hair dryer, hair drier, hairdryer, blow dryer
    handbag, purse
    hot dog, hotdog
    laptop, laptop computer, notebook computer
    microwave, microwave oven
    motorcycle, motorbike
    pants, trousers
    phone, telephone, cell phone, cellphone, mobile phone, smartphone
    photo, photograph
    potted plant, houseplant, house plant, pot plant
    refrigerator, fridge
    remote control, remote
    skateboard, skate board
    ball, sports ball
    surfboard, surf board
    table, dining table, dinner table
    taxi, cab, taxicab
    teddy bear, teddy
    television, tv, television set, tv set, telly
    tennis racket, tennis racquet
    tie, necktie
    toothbrush, tooth brush
    traffic light, stoplight, stop light, traffic signal
    trash can, garbage can, trashcan, dustbin, rubbish bin, trash bin
    truck, lorry
    wine glass, wineglass
"""
ENTITY_SYNONYMS = {
    lenient_answer(name): lenient_answer(names[0])
    for names in (line.strip().split(", ") for line in _SYNONYMS.strip().splitlines())
    for name in names
}

# Relations are keyed by their lower-case words, with no spaces.
RELATION_SYNONYMS = {
    alias: relation
    for relation, aliases in {
        "atlocation": "locatedat locatedin foundin foundat location",
        "attachto": "attachedto",
        "belongsto": "belongto category",
        "capableof": "can ableto",
        "createdby": "madeby",
        "desires": "desire want wants",
        "hasa": "has have hasan havea",
        "hasproperty": "property",
        "infrontof": "inthefrontof",
        "isa": "isan kindof typeof",
        "lookat": "look",
        "madeof": "madefrom madeoutof",
        "ontopof": "onthetopof",
        "parknextto": "parknext parkednextto",
        "parkon": "parkedon",
        "totheleftof": "leftof ontheleftof",
        "totherightof": "rightof ontherightof",
        "usedfor": "usefor usedto",
    }.items()
    for alias in aliases.split()
}
