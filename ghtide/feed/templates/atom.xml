<?xml version="1.0" encoding="utf-8"?>
<!-- {{ signature }} -->
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ id }}</id>
  <title>{{ title }}</title>
  <updated>{{ updated | time }}</updated>
  <link rel="self" href="{{ base_url }}atom.xml"/>
  <link rel="alternate" type="text/html" href="{{ base_url }}index.html"/>
  <generator>ghtide</generator>
{% for activity in activities %}
  <entry>
    <id>{{ activity.id }}</id>
    <title>{{ activity.summary }}</title>
    <link href="{{ activity.url }}"/>
    <author><name>{{ activity.actor or "Someone" }}</name></author>
{% if activity.dated_early %}
    <summary>The time is unknown, but not before {{ activity.published | time }}.</summary>
{% else %}
    <published>{{ activity.published | time }}</published>
{% endif %}
    <updated>{{ activity.position | time }}</updated>
  </entry>
{% endfor %}
</feed>
