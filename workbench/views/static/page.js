const [view, start, answers] = await unpack(document.getElementById("data").textContent).json();
mount(document.body, view, start, async (...question) => answers[question.join("/")]);
